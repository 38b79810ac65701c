// Mappings made by tail calls, one in a function of this file and one in a function that is known by name
// only.
#include <openacc.h>
#include <stdlib.h>

static double *voltage;
double *current;
void set_up_current(void);

#ifdef OTHER_FILE
void set_up_current(void) {
  current = malloc(400);
  acc_create(current, 400); // the second jump
}
#else
__attribute__((noinline)) static void set_up_voltage(void) {
  voltage = malloc(800);
  acc_copyin(voltage, 800); // the first jump
}

int main(void) {
  set_up_voltage();
  set_up_current();
  free(voltage), free(current);
}
#endif
