CC = gcc

# Builds the till.
till: till.c
	$(CC) -o till till.c

	strip till

.PHONY: clean
clean:
	rm -f till
