// Command tr-diff compares two streams.
package main

import "github.com/trpipe/trpipe/internal/diff"

func main() { diff.Main() }
