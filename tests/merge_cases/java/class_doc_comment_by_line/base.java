/**
 * A box.
 *
 * It holds things.
 */
class A {
  int size;
}
