/**
 * A box.
 *
 * It holds items.
 */
class A {
  int size;
}
