namespace n {
class A {
public:
  int one();
  int three();
private:
  int secret;
};

int A::one() {
  return 1;
}

template <class T> T two() {
  return 2;
}
}
