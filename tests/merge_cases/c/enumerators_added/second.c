#include <stdio.h>

enum side {
  LEFT,
  UP
};

#ifdef FAST
int one(void) {
  return 1;
}
#else
int one(void) {
  return 2;
}
#endif
