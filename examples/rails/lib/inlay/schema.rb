# frozen_string_literal: true

module Inlay
  # Statements for migrations, and so for db/schema.rb.
  module Migration
    # Creates the table's index, or redefines it.
    #
    # @param table [String, Symbol]
    # @param fields [String] as for `inlay_create`
    # @param name [String] for an index that only your own SQL searches
    # @param options [Hash] as for `inlay_create`
    # @return [void]
    def add_search_index(table, fields, name: nil, **options)
      table = proper_table_name(table, table_name_options)
      index = connection.quote_table_name(name || Inlay.index_of(table))
      reversible do |direction|
        direction.up { ensure_search_index(index, connection.quote_table_name(table), fields, options) }
        direction.down { execute "SELECT #{Inlay.call(connection, 'inlay_drop', index)}" }
      end
    end

    # Takes the arguments of {#add_search_index}, so that it can be rolled back.
    #
    # @return [void]
    def remove_search_index(table, fields, **options)
      revert { add_search_index(table, fields, **options) }
    end

    private

    def ensure_search_index(index, source, fields, options)
      # A relation's filter would replace it, and so show the rows that it was meant to hide.
      raise ArgumentError, 'an index takes no default filter; use a scope' if options.as_json.dig('defaults', 'filter')

      connection.enable_extension('inlay') if connection.supports_extensions?
      execute "SELECT #{Inlay.call(connection, 'inlay_ensure', index, source, fields, options.to_json)}"
    end
  end

  # Puts each index in db/schema.rb as one statement, in place of the tables that hold it on SQLite.
  # Rails has no public way to add to that file.
  module SchemaDumper
    STORAGE = /\A(?<index>.+?)(?:_next_generation)?(?:_chunks|_pending|_state)?\z/

    private

    def tables(stream)
      super
      search_indexes.each_value { |index| stream.puts "  add_search_index #{search_index_arguments(index)}" }
    end

    def ignored?(table)
      super || (sqlite? && search_indexes.key?(table[STORAGE, :index]))
    end

    def search_index_arguments(index)
      table = index['source'].delete('"').delete_prefix('public.')
      options = JSON.parse(index['options'])
      options['name'] = index['name'] unless index['name'] == Inlay.index_of(table)
      "#{remove_prefix_and_suffix(table).inspect}, #{index['fields'].inspect}, #{format_options(options)}"
    end

    def search_indexes
      return {} unless inlay?

      @search_indexes ||= @connection.select_all('SELECT name, source, fields, options FROM inlay_status() ORDER BY 1')
                                     .index_by { |index| index['name'] }
    end

    # An application may have other databases too.
    def inlay?
      return @connection.select_values('PRAGMA module_list').include?('inlay') if sqlite?

      @connection.supports_extensions? && @connection.extension_enabled?('inlay')
    end

    def sqlite?
      @connection.adapter_name == 'SQLite'
    end
  end
end
