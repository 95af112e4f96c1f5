import a.One;

class A {
  int get(int x) {
    return 1;
  }

  int get(String x) {
    return 2;
  }

  enum Side {
    LEFT;

    void flip() {}
  }
}
