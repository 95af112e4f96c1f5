using System;

namespace N;

class A {
  #region Numbers
  int One() { return 1; }

  long Two => 2;
  #endregion
}
