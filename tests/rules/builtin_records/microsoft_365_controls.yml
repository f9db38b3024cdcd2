m365-audit-disabled:
  matching:
    Operation: Set-AdminAuditLogConfig
    Parameters:
      - {Name: UnifiedAuditLogIngestionEnabled, Value: 'False'}
  non_matching:
    Operation: Set-AdminAuditLogConfig
    Parameters:
      - {Name: UnifiedAuditLogIngestionEnabled, Value: 'True'}
m365-mailbox-audit-bypassed:
  matching:
    Operation: Set-Mailbox
    Parameters:
      - {Name: Identity, Value: cfo}
      - {Name: AuditLogAgeLimit, Value: '00:00:00'}
  non_matching:
    Operation: Set-Mailbox
    Parameters:
      - {Name: Identity, Value: cfo}
      - {Name: AuditLogAgeLimit, Value: '365.00:00:00'}
m365-compliance-policy-removed:
  matching: {Operation: Remove-DlpCompliancePolicy}
  non_matching: {Operation: New-DlpCompliancePolicy}
m365-compliance-policy-disabled:
  matching:
    Operation: Set-DlpCompliancePolicy
    Parameters: -Identity "Cards" -Mode "Disable"
  non_matching:
    Operation: Set-DlpCompliancePolicy
    Parameters: -Identity "Cards" -Mode "Enable"
m365-mailbox-hold-removed:
  matching:
    Operation: Set-Mailbox
    Parameters:
      - {Name: LitigationHoldEnabled, Value: 'False'}
  non_matching:
    Operation: Set-Mailbox
    Parameters:
      - {Name: LitigationHoldEnabled, Value: 'True'}
m365-mail-protection-removed:
  matching: {Operation: Disable-AntiPhishRule}
  non_matching: {Operation: Enable-AntiPhishRule}
m365-legacy-protocol-enabled:
  matching:
    Operation: Set-CASMailbox
    Parameters:
      - {Name: ImapEnabled, Value: 'True'}
  non_matching:
    Operation: Set-CASMailbox
    Parameters:
      - {Name: ImapEnabled, Value: 'False'}
m365-sharing-policy-opened:
  matching:
    Operation: SharingPolicyChanged
    ModifiedProperties:
      - Name: SharingCapability
        NewValue: ExternalUserAndGuestSharing
  non_matching:
    Operation: SharingPolicyChanged
    ModifiedProperties:
      - Name: SharingCapability
        NewValue: Disabled
        OldValue: ExternalUserAndGuestSharing
m365-exchange-role-granted:
  matching:
    Operation: New-ManagementRoleAssignment
    Parameters:
      - {Name: Role, Value: ApplicationImpersonation}
      - {Name: User, Value: bob}
  non_matching: {Operation: Remove-RoleGroupMember}
m365-forwarding-allowed:
  matching:
    Operation: Set-HostedOutboundSpamFilterPolicy
    Parameters:
      - {Name: AutoForwardingMode, Value: 'On'}
  non_matching:
    Operation: Set-HostedOutboundSpamFilterPolicy
    Parameters:
      - {Name: AutoForwardingMode, Value: 'Off'}
m365-connector-created:
  matching:
    Operation: New-OutboundConnector
    Parameters:
      - {Name: Name, Value: Relay}
  non_matching:
    Operation: Remove-OutboundConnector
    Parameters:
      - {Name: Identity, Value: Relay}
