/* Nanoseconds a decision of an exported policy, on the float32 inputs of standard input. */
#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <time.h>

#include "policy.h"

enum { MOST = 100000, PASSES = 20 };
static float inputs[MOST][policy_inputs];

int main(void)
{
    const size_t count = fread(inputs, sizeof *inputs, MOST, stdin);
    policy_state state;
    struct timespec start, stop;
    volatile int32_t choice = 0;
    policy_reset(&state);
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &start);
    /* choice >> 30 is 0, but makes each decision wait for the last, as in a control loop. */
    for (int pass = 0; pass < PASSES; pass++)
        for (size_t i = 0; i < count; i++)
            choice = policy_act(&state, inputs[i + (choice >> 30)], 0).choice;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &stop);
    const double time = (stop.tv_sec - start.tv_sec) * 1e9 + (stop.tv_nsec - start.tv_nsec);
    printf("%f\n", time / PASSES / count);
    return 0;
}
