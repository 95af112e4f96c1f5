class A {
  fun get(x: Int) = 10

  fun get(x: String) = 2
}

fun String.get() = 3
