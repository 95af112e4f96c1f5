#include <stdio.h>

enum side {
  LEFT
};

#ifdef FAST
int one(void) {
  return 1;
}
#else
int one(void) {
  return 20;
}
#endif
