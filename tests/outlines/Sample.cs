using System;

namespace Shapes
{
    /// <summary>A box.</summary>
    [Serializable]
    public class Box
    {
        private int size = 1;
        #region Measures
        public int Area { get { return size; } set { size = value; } }
        public int this[int i] => i;
        #endregion
        public Box() { }
#if DEBUG
        int Get(int x) { return Helper.Find(x); }
#endif
        int Get(string x) => new Finder().Size;
        public static Box operator +(Box a, Box b) => a;
    }

    enum Side { Left, Right }
}
