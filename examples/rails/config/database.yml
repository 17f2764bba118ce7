default: &default
  adapter: <%= ENV['PGDATABASE'] ? 'postgresql' : 'sqlite3' %>
  extensions:
    - <%= ENV.fetch('INLAY', '../../dist/inlay.so') %>

development:
  <<: *default
  database: <%= ENV.fetch('PGDATABASE', 'db/shop') %>_development

test:
  <<: *default
  database: <%= ENV.fetch('PGDATABASE', 'db/shop') %>_test
