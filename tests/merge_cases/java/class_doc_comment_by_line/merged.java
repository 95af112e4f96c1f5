/**
 * A crate.
 *
 * It holds items.
 */
final class A {
  int size;
}
