/* libFuzzer counts this section as coverage. fuzz.py marks the lines of Python that it runs. */
__attribute__((section("__libfuzzer_extra_counters"))) unsigned char python_line_counters[1 << 16];
