/* The self-test's part on the linear layer, which a small build lacks. */
#ifndef ES_PROGRAMS_SELFTEST_LINEAR_H
#define ES_PROGRAMS_SELFTEST_LINEAR_H

#define LINEAR_CHECKS 2

/* Prints a table, and returns the number of failures. */
int check_linear(void);

#endif
