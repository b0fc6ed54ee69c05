/* OpenMP is not supported: each core is a team of one thread, and a warning says so. */
#ifndef EMU_OMP_H
#define EMU_OMP_H

int omp_get_thread_num(void);
int omp_get_num_threads(void);
int omp_get_max_threads(void);
int omp_get_num_procs(void);
void omp_set_num_threads(int);
double omp_get_wtime(void);

#endif
