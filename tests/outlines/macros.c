#include "api.h"

/** Opens a store. */
EXPORT(int) store_open(
	const char *path);

int first(int mode)
{
#ifdef FAST
	if (mode) {
#else
	if (!mode) {
#endif
		step();
	}

done:
	return 0;
}

/* Comes after a function that does not parse. */
int second(void)
{
	return first(1);
}
