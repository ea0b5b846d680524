create table numbers as select value n, value * 7919 % 101 k from generate_series(1, 2000);
create index by_key on numbers(k);
select k, count(*), avg(n), printf('%.12f', sum(1.0 / n)) from numbers group by k order by 3 desc limit 3;
select json_group_array(n) from numbers where k = 7 and n like '%1';
select date('2000-02-28', '+2 days');
select 'done';
