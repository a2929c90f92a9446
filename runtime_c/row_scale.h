#pragma once

/* What a scatter correction finds out about a row, as places in an array. */
enum { ROW_MEAN, ROW_GAIN };

/* What a scatter correction finds out about a row of counts, as places in an array. */
enum { COUNTS_MINUS_SUM, COUNTS_GAIN };
