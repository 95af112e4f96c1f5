#include <stdio.h>

enum side {
  LEFT
};

#ifdef FAST
int one(void) {
  return 10;
}
#else
int one(void) {
  return 2;
}
#endif
