/* NLMS as one would write it in C. u has n_taps - 1 zeros in front; w is oldest tap first. */
void nlms(const double *restrict u, const double *restrict d, double *restrict w,
          double *restrict output, double *restrict error,
          long n, long n_taps, double step, double floor)
{
    for (long t = 0; t < n; t++) {
        const double *x = u + t;
        double y = 0, norm = 0;
        for (long i = 0; i < n_taps; i++) {
            y += w[i] * x[i];
            norm += x[i] * x[i];
        }
        output[t] = y;
        error[t] = d[t] - y;
        double gain = step * error[t] / (floor + norm);
        for (long i = 0; i < n_taps; i++)
            w[i] += gain * x[i];
    }
}
