# The workloads that are built from source, for ARCH: x86_64, i686 or aarch64. ROOT holds that architecture's
# programs, and DOTNET an SDK.
CC = $(ARCH)-linux-gnu-gcc-12
CXX = $(ARCH)-linux-gnu-g++-12
LIBRARIES = $(ROOT)/usr/lib/$(ARCH)-linux-gnu
BLAS = $(LIBRARIES)/openblas-pthread
ifeq ($(ARCH),x86_64)
  WIDE = -march=x86-64-v3
  X87 = -mfpmath=387
  GOARCH = amd64
else
  GOARCH = arm64
endif

trees: trees.cc
	$(CXX) -O2 $< -o $@
cliffs: cliffs.cc
	$(CXX) -O2 -std=c++20 $< -o $@
numerics-avx2: numerics.c
	$(CC) -O3 -ffp-contract=fast -fno-math-errno $(WIDE) $< -o $@ -lm
numerics-x87: numerics.c
	$(CC) -O2 -fno-tree-vectorize -fno-math-errno $(X87) $< -o $@ -lm
numerics-pc%: numerics.c
	$(CC) -O2 -fno-math-errno -mpc$* $< -o $@ -lm
loops-sse2: loops.c
	$(CC) -O3 -fno-math-errno $< -o $@ -lm
loops-avx2: loops.c
	$(CC) -O3 -ffp-contract=fast -fno-math-errno $(WIDE) $< -o $@ -lm
h264: h264.c
	$(CC) -O2 -idirafter $(ROOT)/usr/include $< -o $@ $(LIBRARIES)/libx264.so
matrices: matrices.c
	$(CC) -O2 $< -o $@ $(BLAS)/libopenblas.so.0 -Wl,-rpath,$(BLAS),-rpath-link,$(LIBRARIES)
%.opus: %.wav
	opusenc --quiet $< $@
%.ivf: %.y4m
	vpxenc --quiet --codec=vp9 --ivf --passes=1 --cpu-used=4 --end-usage=q --cq-level=4 $< -o $@
index hello crew: %: %.go
	GOARCH=$(GOARCH) CGO_ENABLED=0 go build -o $@ $<
classes: Mix.java Crew.java Hello.java
	javac -d $@ $^
%.exe: %.cs
	mcs -optimize $< -out:$@
REFERENCES = $(wildcard $(DOTNET)/packs/Microsoft.NETCore.App.Ref/8.*/ref/*/System.Runtime.dll)
COMPILER = $(lastword $(wildcard $(DOTNET)/sdk/8.*/Roslyn/bincore/csc.dll))
dotnet:
	ln -s $(DOTNET)/dotnet $(COMPILER) .
	printf -- '-r:$(dir $(lastword $(REFERENCES)))System.%s.dll\n' Runtime Console Collections >references
%.dll: %.cs | dotnet
	./dotnet csc.dll -nologo -optimize @references $< -out:$@
package:
	mkdir $@
	echo '{"name": "mix", "version": "1.0.0", "main": "mix.js"}' >$@/package.json
	cp mix.js $@
copy-of-ls:
	cp $(ROOT)/bin/ls $@

NUMBERS = $(shell seq 50)
lib%.so: library.c
	$(CC) -O2 -shared -fPIC -DNAME=length$* $< -o $@
fifty-libraries: $(NUMBERS:%=lib%.so)
	echo '$(foreach n,$(NUMBERS),int length$n(int);) int main(void) { return 50 $(foreach n,$(NUMBERS),- length$n(7)); }' | \
	  $(CC) -O2 -x c - -L. $(NUMBERS:%=-l%) '-Wl,-rpath,$$ORIGIN' -o $@

workers footprint effort: %: %.c
	$(CC) -O2 -D_GNU_SOURCE $(if $(filter footprint effort,$@),-static) $< -o $@
function-%.so: function.S
	$(CC) -shared -nostdlib -DINSTRUCTIONS=$* $< -o $@
