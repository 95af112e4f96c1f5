#include <vector>
using namespace std;

namespace shapes {
template <class T> class Box : public Shape {
public:
  Box();
  ~Box() {}
  int get(int x) const;
  bool operator==(const Box &other) const { return same(other); }

private:
  struct Inner { int depth; };
  T value;
};

int Box::get(int x) const { return x; }
int Box::get(double x) const { return util::round(x); }
}

extern "C" { void start(void) {} }
TEST(Box, Gets) { check(); }
