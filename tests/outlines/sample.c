#include <stdio.h>
#define LIMIT 10
#define TWICE(x) (2 * (x))

typedef struct {
  int x;
  void (*draw)(void);
} point;
enum side { LEFT, RIGHT };
static const char *names[] = {"a", "b"};
static int *find(int key);

#ifdef FAST
/* Finds quickly. */
static int *find(int key) { return lookup(key); }
#else
static int *find(int key) { return 0; }
#endif
