// Maps and unmaps one block as its argument spells it: c and d are routines, E and X are directives.
#include <stdlib.h>

typedef void operation(void *, unsigned long);
operation acc_copyin, acc_delete, stand_in_enter, stand_in_exit;

int main(int argc, char **argv) {
  void *block = malloc(800);
  for (const char *letter = argv[argc - 1]; *letter; letter++)
    (*letter == 'c'   ? acc_copyin
     : *letter == 'd' ? acc_delete
     : *letter == 'E' ? stand_in_enter
                      : stand_in_exit)(block, 800);
  free(block);
}
