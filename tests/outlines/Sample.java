/* Copyright 2026 The Authors. */
package shapes;

import java.util.List;

/** A shape. */
@Deprecated
public class Sample {
  private int sides = 0;
  static { load(); }

  Sample() {}
  @Override
  int get(int x) { return helper.find(x); }
  int get(String x) { return new Finder<String>().size(); }

  enum Side {
    LEFT, RIGHT;
    Side other() { return LEFT; }
  }
  interface Visitor { void visit(); }
}
