class A {
  fun get(x: Int) = 1

  fun get(x: String) = 20
}

fun String.get() = 30
