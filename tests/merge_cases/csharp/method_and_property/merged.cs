using System;
using System.IO;

namespace N;

class A {
  #region Numbers
  int One() { return 10; }

  int Two => 20;
  #endregion
}
