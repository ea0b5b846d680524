# The workloads that are built from source, for ARCH: x86_64 or aarch64.
CC = $(ARCH)-linux-gnu-gcc-12
CXX = $(ARCH)-linux-gnu-g++-12
ifeq ($(ARCH),x86_64)
  WIDE = -march=x86-64-v3
  X87 = -mfpmath=387
  GOARCH = amd64
else
  GOARCH = arm64
endif

trees: trees.cc
	$(CXX) -O2 $< -o $@
numerics-avx2: numerics.c
	$(CC) -O3 -ffp-contract=fast -fno-math-errno $(WIDE) $< -o $@ -lm
numerics-x87: numerics.c
	$(CC) -O2 -fno-tree-vectorize -fno-math-errno $(X87) $< -o $@ -lm
index: index.go
	GOARCH=$(GOARCH) CGO_ENABLED=0 go build -o $@ $<
classes: Mix.java
	javac -d $@ $<
