#!/bin/bash
declare -A squares
for i in {1..20}; do squares[$i]=$((i * i)); done
printf '%s %5.2f %x\n' "${squares[12]}" 3.14159 48879
name=transom-1.2
[[ $name =~ ^([a-z]+)-([0-9.]+)$ ]] && echo "${BASH_REMATCH[2]} ${BASH_REMATCH[1]^^}"
trap 'echo trapped' USR1
kill -USR1 $$
while read -r word; do echo "<$word>"; done < <(printf '%s\n' one two)
(exit 7) &
wait $!
echo "status $?"
(exec -a renamed bash -c 'echo "$0"')
yes | head -n 1
echo "${PIPESTATUS[@]}"
/no/such/program
echo "status $?"
echo "done"
exit 3
