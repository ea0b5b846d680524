#!/bin/bash
# Debian's i386 programs, from the tree that `run` unpacks. The C library is the machine's own libc6:i386.
set -e
export LD_LIBRARY_PATH=/lib/i386-linux-gnu:$I386_TREE/usr/lib/i386-linux-gnu:$I386_TREE/lib/i386-linux-gnu
export PATH=$I386_TREE/usr/bin:$I386_TREE/bin
bash -e <<'END'
echo "$MACHTYPE"
seq 1 50000 | sort -R --random-source="$I386_TREE/bin/bash" | tee shuffled | sort -n | sha256sum
gzip -9n <shuffled | tee packed | md5sum
gzip -d <packed | cmp - shuffled
mkdir -p a/b && cp -a shuffled a/b && ln -s b a/c && truncate -s 5G a/large && touch -d 2001-02-03 a/large
stat -c '%n %s %y' a/large && find a | sort && rm -r a
printf '%.20f\n' 0.1 && /usr/bin/env printf '%.20f\n' 0.1 && factor 600851475143

export PERL5LIB=$I386_TREE/usr/lib/i386-linux-gnu/perl-base
perl -MPOSIX -MConfig -e '
  my %lengths; $lengths{length $_}++ while <STDIN>;
  print join(",", $Config{ptrsize}, map { "$_=$lengths{$_}" } sort keys %lengths), "\n";
  printf "%.17g %.17g\n", sin(1e10), POSIX::tanh(0.3) ** 1.5;
  $SIG{ALRM} = sub { print "alarm\n" }; alarm 1; POSIX::pause();
  exit 3 unless fork; wait; print $? >> 8, "\n"' <shuffled

python3 - <<'PYTHON'
import asyncio, concurrent.futures, decimal, hashlib, json, math, os, socket, sqlite3, subprocess, sys, zlib
print(sys.maxsize, math.fsum(1 / n for n in range(1, 9999)), math.gamma(4.5), decimal.Decimal(2).sqrt())
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    print(list(pool.map(lambda n: hashlib.sha1(zlib.compress(json.dumps([n] * 999).encode())).hexdigest()[:6], range(8))))
print(sqlite3.connect("database").execute("select 1 << 40, 1.0 / 3").fetchall(), asyncio.run(asyncio.sleep(0.01, "slept")))
left, right = socket.socketpair()
socket.send_fds(left, [b"x"], [os.open("packed", os.O_RDONLY)])
print(os.read(socket.recv_fds(right, 1, 1)[1][0], 4), subprocess.check_output(["/bin/echo", "from a 64-bit child"]))
PYTHON

cat >program.c <<'C'
#include <math.h>
#include <stdio.h>
int main(int count, char** words) { return printf("%zu %.18Lf\n", sizeof words, expl(count)) < 0; }
C
gcc --sysroot="$I386_TREE" -O2 -c program.c
gcc --sysroot="$I386_TREE" -static -o program program.o -lm
sha256sum program.o program
./program
END
