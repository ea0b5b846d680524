// Goroutines, channels and a lock: four workers encode and tally the lines of a file.
package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
)

func main() {
	file, err := os.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	size, err := strconv.Atoi(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	lines, sums := make(chan string, 256), make(chan uint32)
	var lock sync.Mutex
	tally := map[string]int{}
	const workers = 4
	for i := 0; i < workers; i++ {
		go func() {
			var sum uint32
			for line := range lines {
				words := strings.Fields(line)
				hash := fnv.New32a()
				if err := json.NewEncoder(hash).Encode(map[string]any{"words": words, "length": len(line)}); err != nil {
					log.Fatal(err)
				}
				sum += hash.Sum32()
				lock.Lock()
				for _, word := range words {
					tally[word]++
				}
				lock.Unlock()
			}
			sums <- sum
		}()
	}
	for scanner, wanted := bufio.NewScanner(file), 4000*size; wanted > 0 && scanner.Scan(); wanted-- {
		lines <- scanner.Text()
	}
	close(lines)
	var total uint32
	for i := 0; i < workers; i++ {
		total += <-sums
	}
	fmt.Println(len(tally), total)
}
