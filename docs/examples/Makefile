# The programs of the manual's examples. Copy this folder somewhere, and run make there.
CC = gcc
CFLAGS = -Og -g -pthread

all: app matrix parse race shop

# So that the debugger can show every variable.
parse: CFLAGS += -O0
