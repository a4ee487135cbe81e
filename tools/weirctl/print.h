/* Figures as people read them. */
#ifndef WEIRCTL_PRINT_H
#define WEIRCTL_PRINT_H

/* Returned by value, so that several can be arguments of one printf. */
struct figure {
    char text[32];
};

struct figure figure_of_size(double size_bytes);
struct figure figure_of_age(double age_ms);

#endif
