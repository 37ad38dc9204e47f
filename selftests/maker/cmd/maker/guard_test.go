package main

import (
	"log"
	"os"
)

func init() {
	if os.Getenv("GATE") != "1" {
		log.Fatal("run these tests with gate")
	}
}
