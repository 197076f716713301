
\ir ../../install/01_roles.sql
