/* The controller of process_monitoring.py. Rows of readings arrive on standard input. */

#include <stdio.h>

#include "plant.h"

/* Single rows cross a 99% limit all the time; several in a row do not. */
#define PATIENCE 5u

static int most_to_blame(const plant_input_t x[])
{
    plant_output_t t2[PLANT_N_CHANNELS];
    plant_output_t q[PLANT_N_CHANNELS];
    int worst = 0;
    (void)plant_contributions(x, t2, q);
    for (int j = 1; j < PLANT_N_CHANNELS; ++j) {
        worst = (q[j] > q[worst]) ? j : worst;
    }
    return worst;
}

int main(void)
{
    plant_input_t x[PLANT_N_INPUTS];
    unsigned int outliers_in_a_row = 0u;
    int last_status = PLANT_OK;

    for (unsigned int row = 0u; fread(x, sizeof x, 1u, stdin) == 1u; ++row) {
        plant_diagnostics found;
        const int status = plant_diagnose(x, &found);
        if ((status == PLANT_IMPUTED) && (last_status != PLANT_IMPUTED)) {
            printf("a sensor is dead from row %u; carrying on with the others\n", row);
        }
        last_status = status;

        /* A row without an answer counts as an outlier too. */
        outliers_in_a_row = found.outlier ? (outliers_in_a_row + 1u) : 0u;
        if (outliers_in_a_row == PATIENCE) {
            printf("alarm at row %u: look at sensor %d\n", row, most_to_blame(x));
        }
    }
    return 0;
}
