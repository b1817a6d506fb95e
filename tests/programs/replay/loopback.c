// A server and a client in two processes, on a port that the kernel chooses. Given a port, it is only a client.
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static int client(struct sockaddr_in* address) {
  const int server = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(server, (struct sockaddr*)address, sizeof *address) != 0) return 1;
  dprintf(server, "hello from %d", getpid());
  shutdown(server, SHUT_WR);
  char answer[64] = "";
  return recv(server, answer, sizeof answer - 1, MSG_WAITALL) < 0 || printf("client got '%s'\n", answer) < 0;
}

int main(int argc, char** argv) {
  struct sockaddr_in address = {AF_INET, htons(argc > 1 ? strtol(argv[1], NULL, 10) : 0), {htonl(INADDR_LOOPBACK)}};
  if (argc > 1) return client(&address);
  socklen_t size = sizeof address;
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (bind(listener, (struct sockaddr*)&address, size) != 0 || listen(listener, 1) != 0) return 1;
  getsockname(listener, (struct sockaddr*)&address, &size);
  if (fork() == 0) return client(&address);

  const int peer = accept(listener, (struct sockaddr*)&address, &size);
  char greeting[64] = "";
  if (recv(peer, greeting, sizeof greeting - 1, MSG_WAITALL) < 0) return 1;
  dprintf(peer, "%s at port %d", greeting, ntohs(address.sin_port));
  close(peer);
  int status;
  return wait(&status) < 0 || status != 0;
}
