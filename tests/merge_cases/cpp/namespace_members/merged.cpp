namespace n {
class A {
public:
  int one();
};

int A::one() {
  return 10;
}

template <class T> T two() {
  return 20;
}
}
