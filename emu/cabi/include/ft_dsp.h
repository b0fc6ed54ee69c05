/* The vendor's one_hot and nonzero functions. `emu cc` includes this file in every source.
 *
 * An _s function takes its operands in DDR or SMC and runs on the cores in core_mask. A _p function takes them in one
 * core's L2. A complex element is two values: the real part, then the imaginary part.
 */
#ifndef EMU_FT_DSP_H
#define EMU_FT_DSP_H
#pragma GCC system_header /* so that a strict dialect warns only of the program's own code */

/* Not from <stdint.h>: a libc header here would come before the program's own _GNU_SOURCE, and so defeat it. */
typedef __INT8_TYPE__ int8_t;
typedef __INT16_TYPE__ int16_t;
typedef __INT32_TYPE__ int32_t;

#if defined(__FLT16_MANT_DIG__)
__extension__ typedef _Float16 half;
#elif defined(__clang__)
typedef __fp16 half;
#else
/* Pointers work, and values do not compile. An integer type here would store 1.0 as the bits 0x0001. */
typedef struct half_needs_gcc_12_or_clang half;
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* on_off: on, then off. params: axis, depth, support_neg_index, the indices' rank, the address of their int shape. */
void i8_one_hot_s(int8_t *on_off, int *indices, int8_t *output, long long *params, int core_mask);
void i8_one_hot_p(int8_t *on_off, int *indices, int8_t *output, long long *params);
void i16_one_hot_s(int16_t *on_off, int *indices, int16_t *output, long long *params, int core_mask);
void i16_one_hot_p(int16_t *on_off, int *indices, int16_t *output, long long *params);
void i32_one_hot_s(int *on_off, int *indices, int *output, long long *params, int core_mask);
void i32_one_hot_p(int *on_off, int *indices, int *output, long long *params);
void hp_one_hot_s(half *on_off, int *indices, half *output, long long *params, int core_mask);
void hp_one_hot_p(half *on_off, int *indices, half *output, long long *params);
void fp_one_hot_s(float *on_off, int *indices, float *output, long long *params, int core_mask);
void fp_one_hot_p(float *on_off, int *indices, float *output, long long *params);
void dp_one_hot_s(double *on_off, int *indices, double *output, long long *params, int core_mask);
void dp_one_hot_p(double *on_off, int *indices, double *output, long long *params);
void c64_one_hot_s(float *on_off, int *indices, float *output, long long *params, int core_mask);
void c64_one_hot_p(float *on_off, int *indices, float *output, long long *params);
void c128_one_hot_s(double *on_off, int *indices, double *output, long long *params, int core_mask);
void c128_one_hot_p(double *on_off, int *indices, double *output, long long *params);

/* output: [count, input_rank] coordinates. Set *non_zero_num to 0 before the call, and read the count from it after. */
void i8_nonzero_s(int8_t *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                  int input_rank, int length, int core_mask);
void i8_nonzero_p(int8_t *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                  int input_rank, int length);
void i16_nonzero_s(int16_t *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                   int input_rank, int length, int core_mask);
void i16_nonzero_p(int16_t *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                   int input_rank, int length);
void i32_nonzero_s(int *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                   int input_rank, int length, int core_mask);
void i32_nonzero_p(int *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                   int input_rank, int length);
void hp_nonzero_s(half *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                  int input_rank, int length, int core_mask);
void hp_nonzero_p(half *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                  int input_rank, int length);
void fp_nonzero_s(float *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                  int input_rank, int length, int core_mask);
void fp_nonzero_p(float *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                  int input_rank, int length);
void dp_nonzero_s(double *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                  int input_rank, int length, int core_mask);
void dp_nonzero_p(double *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                  int input_rank, int length);
void c64_nonzero_s(float *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                   int input_rank, int length, int core_mask);
void c64_nonzero_p(float *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                   int input_rank, int length);
void c128_nonzero_s(double *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                    int input_rank, int length, int core_mask);
void c128_nonzero_p(double *input, int *output, int *non_zero_num, int *dim_strides, int *shape,
                    int input_rank, int length);

#ifdef __cplusplus
}
#endif
#endif
