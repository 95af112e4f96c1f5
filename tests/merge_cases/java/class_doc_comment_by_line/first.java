/**
 * A crate.
 *
 * It holds things.
 */
final class A {
  int size;
}
