using System;

namespace N;

class A {
  #region Numbers
  int One() { return 1; }

  int Two => 20;
  #endregion
}
