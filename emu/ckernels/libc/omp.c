#include "internal.h"
#include <time.h>

/* Each core is a team of one thread. */
DEFAULT double omp_get_wtime(void) { return (double)host(CLOCK, 0, 0) / CLOCKS_PER_SEC; }
DEFAULT int omp_get_thread_num(void) { return 0; }
DEFAULT int omp_get_num_threads(void) { return 1; }
DEFAULT int omp_get_max_threads(void) { return 1; }
DEFAULT int omp_get_num_procs(void) { return 1; }
DEFAULT void omp_set_num_threads(int threads) {}
