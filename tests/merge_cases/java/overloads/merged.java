import a.One;

class A {
  int get() {
    return 1;
  }

  int get(int x) {
    return 10;
  }

  int get(String x) {
    return 20;
  }

  enum Side {
    LEFT;

    void flip() {}
  }
}
