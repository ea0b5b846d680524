use strict;
use warnings;

my %count;
$count{ lc $1 }++ while "To be or not to be" =~ /(\w+)/g;
print join( ',', map {"$_=$count{$_}"} sort keys %count ), "\n";
printf "%.17g %s\n", atan2( 1, 3 )**1.5, unpack 'H*', pack 'nd', 513, 0.1;
print eval { local $SIG{ALRM} = sub { die "alarm\n" }; kill ALRM => $$; sleep 100 } // $@;
my $child = open my $pipe, '-|' or do { print "from the child\n"; exit 5 };
print <$pipe>;
close $pipe;
print $? >> 8, "\ndone\n";
