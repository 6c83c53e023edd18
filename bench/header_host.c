/* Times ptql_act and ptql_observe. Usage: host FILE STATES ACTIONS STEPS, where the file holds
 * the rewards, the start and the next states. Prints nanoseconds per step. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "ptql.h"

static void *read_array(FILE *file, size_t count, size_t size) {
    void *array = malloc(count * size);
    if (!file || !array || fread(array, size, count, file) != count) exit(1);
    return array;
}

int main(int count, char **arguments) {
    if (count != 5) return 1;
    int states = atoi(arguments[2]), actions = atoi(arguments[3]), steps = atoi(arguments[4]);
    FILE *file = fopen(arguments[1], "rb");
    double *rewards = read_array(file, states * actions, sizeof(double));
    double *q0 = read_array(file, states * actions, sizeof(double));
    int32_t *path = read_array(file, steps, sizeof(int32_t));

    ptql_schedule schedule;
    ptql_harmonic(&schedule, 100, PTQL_GLOBAL_CLOCK);
    ptql_settings settings = ptql_make_settings(0.8, ptql_logistic(10, 2, 5.5), &schedule);
    settings.half_width = 0.01;
    ptql_agent agent;
    ptql_entry *table = malloc(PTQL_TABLE_ENTRIES(states, actions) * sizeof *table);
    if (ptql_init(&agent, &settings, states, actions, table, q0, ptql_seed(1, 0))) return 1;

    clock_t start = clock();
    for (int step = 0, state = 0; step < steps; state = path[step++]) {
        int action = ptql_act(&agent, state, NULL);
        if (action < 0 || ptql_observe(&agent, state, action, rewards[state * actions + action],
                                       path[step], PTQL_GOES_ON, NULL))
            return 1;
    }
    printf("%g\n", 1e9 * (clock() - start) / CLOCKS_PER_SEC / steps);
    return 0;
}
