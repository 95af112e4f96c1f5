class A {
  fun get(x: Int) = 10

  fun get(x: String) = 20
}

fun String.get() = 30
