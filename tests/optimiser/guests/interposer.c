// Takes the place of own_calls.c's functions, when it is preloaded.

int leaf(const int* number) { return *number + 7; }

int with_store(int number) { return 100 + number; }
