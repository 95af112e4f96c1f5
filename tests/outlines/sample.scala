package shop

import scala.util.{Failure, Try}

case class Till(cents: Int) {
  def add(more: Int): Till = copy(cents + more)

  def add(other: Till): Till = {
    add(other.cents)
  }
}

object Till:
  val coins = Seq(penny, pound)

  def empty = Till(0)

class TillSuite extends FunSuite {
  test("adds") {
    check(Till.empty)
  }
}
