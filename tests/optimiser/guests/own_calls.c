// A library that calls its own exported functions, and so goes through its PLT or GOT.

int leaf(const int* number) { return *number + 1; }

int counter;
int with_store(int number) { return counter += number; }

int tail_call(const int* number) { return leaf(number); }

int both(const int* number) { return 1000 * leaf(number) + with_store(2) + 1000000 * tail_call(number); }
