// Maps, sorting, interfaces and garbage: ranks the words of a file.
package main

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"sort"
	"strings"
)

func main() {
	file, err := os.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	places := map[string][]int{}
	for lines, number := bufio.NewScanner(file), 0; lines.Scan(); number++ {
		for _, word := range strings.Fields(strings.ToUpper(lines.Text())) {
			places[word] = append(places[word], number)
		}
	}
	var rows []string
	for word, numbers := range places {
		rows = append(rows, fmt.Sprintf("%06d %s %v", len(numbers), word, numbers[len(numbers)*3/4:]))
	}
	sort.Strings(rows)
	fmt.Println(len(rows), rows[len(rows)/2])
}
