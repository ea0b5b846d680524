#!/bin/bash
# Erlang's JIT writes its code through a second mapping.
set -e
cat >ring.erl <<'END'
-module(ring).
-export([main/0]).

relay(Next) -> receive N -> Next ! N + 1, relay(Next) end.

main() ->
    First = lists:foldl(fun(_, Next) -> spawn(fun() -> relay(Next) end) end, self(), lists:seq(1, 200)),
    Total = lists:foldl(fun(_, N) -> First ! N, receive M -> M end end, 0, lists:seq(1, 50)),
    io:format("~p ~p~n", [erlang:system_info(emu_flavor), Total]).
END
erl -noshell +S 2 +sbwt none -eval '{ok, _} = compile:file(ring), ring:main(), halt().'
